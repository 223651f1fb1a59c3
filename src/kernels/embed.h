/* Puts a file's bytes into the object being compiled, as a hidden array. */
#ifndef SHUNT_KERNELS_EMBED_H
#define SHUNT_KERNELS_EMBED_H

#define EMBED_FILE(name, path)                                                                     \
    __asm__(".pushsection .rodata\n"                                                               \
            ".balign 16\n"                                                                         \
            ".globl " #name "\n"                                                                   \
            ".hidden " #name "\n" #name ":\n"                                                      \
            ".incbin \"" path "\"\n"                                                               \
            ".popsection")

#endif
