"""The scikit-learn estimators, and the votes and leave-one-out losses behind them."""
