KERNELKILN ?= ../..
NVCC ?= nvcc

include $(KERNELKILN)/rules/kiln.mk
$(call kiln_library,demo,kernels/kernels.yaml,build/demo)

build/main: main.c $(demo_HEADER) $(demo_ARCHIVE)
	$(CC) $(demo_CFLAGS) main.c $(demo_LIBS) -o $@

build/gpu: gpu.cu $(demo_HEADER) $(demo_ARCHIVE)
	$(NVCC) $(demo_CFLAGS) gpu.cu $(demo_LIBS) -o $@
