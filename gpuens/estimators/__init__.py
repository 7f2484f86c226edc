"""The public estimators: parameters, validation and fitted attributes."""
