"""The methods that turn a program into a posterior."""
