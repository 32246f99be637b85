"""The `pca` command: reading its data, measuring the components and showing them."""
