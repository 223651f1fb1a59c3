/* Embeds a fatbin in the current object as a hidden array, in the section that cuobjdump reads. */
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
