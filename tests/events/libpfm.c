/* Prints "NAME CONFIG CONFIG1" for each name on standard input that libpfm4 can encode. */
#include <perfmon/pfmlib.h>
#include <stdio.h>

int main(void) {
    char name[256];
    if (pfm_initialize() != PFM_SUCCESS)
        return 1;
    while (scanf("%255s", name) == 1) {
        uint64_t codes[4] = {0};
        pfm_pmu_encode_arg_t argument = {.codes = codes, .count = 4, .size = sizeof argument};
        if (pfm_get_os_event_encoding(name, PFM_PLM3, PFM_OS_NONE, &argument) == PFM_SUCCESS)
            printf("%s %lu %lu\n", name, codes[0], codes[1]);
    }
}
