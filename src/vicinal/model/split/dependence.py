from vicinal.model.split.structure import Link as Link
