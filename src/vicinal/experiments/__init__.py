"""Experiments on learning theory. Each gives a plain record, which `vicinal.plot` draws."""
