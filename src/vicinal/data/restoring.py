from vicinal.data.dataset import readable_columns as readable_columns
