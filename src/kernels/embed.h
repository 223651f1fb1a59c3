/* Puts a fatbin into the object being compiled, as a hidden array, where cuobjdump finds it. */
#ifndef SHUNT_KERNELS_EMBED_H
#define SHUNT_KERNELS_EMBED_H

#define EMBED_FILE(name, path)                                                                     \
    __asm__(".pushsection .nv_fatbin, \"a\"\n"                                                     \
            ".balign 16\n"                                                                         \
            ".globl " #name "\n"                                                                   \
            ".hidden " #name "\n" #name ":\n"                                                      \
            ".incbin \"" path "\"\n"                                                               \
            ".popsection")

#endif
