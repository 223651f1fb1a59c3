/* The compiled kernels. The driver loads them, so the library needs no CUDA runtime. */
#include "kernels/embed.h"

EMBED_FILE(kernel_image, "src/kernels/kernels.fatbin");
