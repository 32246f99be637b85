from vicinal.model.split.groups import ranks as ranks
