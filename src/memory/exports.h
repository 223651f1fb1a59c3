#include "memory/ipc.h"
