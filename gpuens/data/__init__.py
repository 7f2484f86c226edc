"""Users' arrays and targets on their way in, and the device that takes them."""
