package controller

func wireRestarts(*Parts) error { return nil }
