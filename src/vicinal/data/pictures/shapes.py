from vicinal.data.pictures.files import Shape as Shape
from vicinal.data.pictures.files import WantedSize as WantedSize
from vicinal.data.pictures.files import describe_shape as describe_shape
from vicinal.data.pictures.files import is_picture_shape as is_picture_shape
from vicinal.data.pictures.files import picture_shape as picture_shape
