"""The model beside guessing, a linear model and gradient boosting."""
