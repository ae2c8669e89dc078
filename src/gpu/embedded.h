/* Files that the build makes and the library holds. */
#ifndef RK_GPU_EMBEDDED_H
#define RK_GPU_EMBEDDED_H

/* Defines `const char name[]` as the file's bytes and a NUL. The assembler takes megabytes at once,
 * where a compiler would take seconds over an array. */
#define RK_EMBED(name, section, path)                                                              \
    __asm__(".pushsection " section ",\"a\"\n.balign 16\n" #name ":\n.incbin \"" path "\"\n"       \
            ".byte 0\n.popsection");                                                               \
    extern const char name[] __attribute__((visibility("hidden"))) /* NOLINT(bugprone-macro-*) */

#endif
