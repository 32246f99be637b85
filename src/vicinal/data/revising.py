from vicinal.data.assembly import NO_WEIGHT as NO_WEIGHT
from vicinal.data.assembly import without_columns as without_columns
