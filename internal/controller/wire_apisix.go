package controller

func wireAPISIX(*Parts) error { return nil }
