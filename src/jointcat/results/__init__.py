"""Labels and inference on top of the estimates."""
