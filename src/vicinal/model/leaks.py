from vicinal.model.split.leaks import Leak as Leak
from vicinal.model.split.leaks import leak_caveats as leak_caveats
from vicinal.model.split.leaks import leaking_columns as leaking_columns
