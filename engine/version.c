#include "engine/sluice.h"

const char *sluice_version(void)
{
    return SLUICE_VERSION;
}
