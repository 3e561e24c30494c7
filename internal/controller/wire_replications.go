package controller

func wireReplications(*Parts) error { return nil }
