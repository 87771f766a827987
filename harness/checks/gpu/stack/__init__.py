"""`gpu-stack`: whether the wheels, driver libraries, variables and compilers of an image can work on a GPU node."""
