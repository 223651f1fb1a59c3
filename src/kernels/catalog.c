#include "kernels/catalog.h"

#include "kernels/embed.h"

/* The driver loads these images, so the library needs no CUDA runtime. */
EMBED_FILE(kernel_image, "src/kernels/kernels.fatbin");
EMBED_FILE(exchange_image, "src/kernels/exchange.fatbin");

static const kernel_t kernels[OP_COUNT][ELEMENT_COUNT] = {
#define ENTRY(op, element) [OP_##op][ELEMENT_##element] = KERNEL_##op##_##element,
    FOR_EACH_KERNEL(ENTRY)
#undef ENTRY
};

/*
 * Returns a type whose kernel gives the same bits. A signed sum, for example, equals the unsigned.
 */
static element_t equivalent_element(op_t op, element_t element)
{
    if (op != OP_MIN && op != OP_MAX)
        element = element_unsigned(element);
    if (op == OP_BAND || op == OP_BOR || op == OP_BXOR)
        return element == ELEMENT_U16 ? ELEMENT_U8 : element == ELEMENT_U64 ? ELEMENT_U32 : element;
    if (op != OP_SUM)
        return element;
    switch (element) {
    case ELEMENT_COMPLEX_F16:
        return ELEMENT_F16;
    case ELEMENT_COMPLEX_F32:
        return ELEMENT_F32;
    case ELEMENT_COMPLEX_F64:
        return ELEMENT_F64;
    default:
        return element;
    }
}

kernel_t kernel_for(op_t op, element_t element)
{
    return kernels[op][equivalent_element(op, element)];
}

bool kernel_is_on_switch(kernel_t kernel)
{
    static const bool reduces[KERNEL_COUNT] = {
#define ENTRY(op, element, bytes, instruction) [KERNEL_##op##_##element] = true,
        FOR_EACH_SWITCH_REDUCTION(ENTRY)
#undef ENTRY
    };
    return kernel == KERNEL_COPY_U8 || reduces[kernel];
}

bool kernel_has_padding(kernel_t kernel)
{
    static const element_t elements[KERNEL_COUNT] = {
#define ENTRY(op, element) [KERNEL_##op##_##element] = ELEMENT_##element,
        FOR_EACH_KERNEL(ENTRY)
#undef ENTRY
    };
    return element_has_padding(elements[kernel]);
}

const char *kernel_name(kernel_t kernel)
{
    static const char *const names[KERNEL_COUNT] = {
#define ENTRY(op, element) [KERNEL_##op##_##element] = "shunt_" #op "_" #element,
        FOR_EACH_KERNEL(ENTRY)
#undef ENTRY
    };
    return names[kernel];
}
