kvproof_layer(kernels SOURCES cpu_device.cc cpu_streams.cc device.cc layouts.cc ordered_device.cc
              USES kvproof::vocabulary)
kvproof_kernel_source(kvproof_kernels kernels.cc)
kvproof_gpu_source(kvproof_kernels gpu_device.cc)
