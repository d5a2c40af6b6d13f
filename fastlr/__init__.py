"""Fast logistic and softmax regression."""

__version__ = "0.1.0"
