version: 1
device_class: mig.nvidia.com
