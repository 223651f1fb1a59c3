#include "base/element.h"

unsigned element_alignment(element_t element)
{
    switch (element) {
    case ELEMENT_U8:
    case ELEMENT_I8:
        return 1;
    case ELEMENT_U16:
    case ELEMENT_I16:
    case ELEMENT_F16:
    case ELEMENT_BF16:
    case ELEMENT_COMPLEX_F16:
        return 2;
    case ELEMENT_U32:
    case ELEMENT_I32:
    case ELEMENT_F32:
    case ELEMENT_COMPLEX_F32:
    case ELEMENT_I16_I32:
    case ELEMENT_I32_I32:
    case ELEMENT_F32_I32:
    case ELEMENT_F32_F32:
        return 4;
    default:
        return 8;
    }
}
