#include "driver/nccl.h"
