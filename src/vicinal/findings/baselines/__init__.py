"""The model beside a constant prediction, a linear model and gradient boosting."""
