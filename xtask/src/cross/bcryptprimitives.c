// ProcessPrng for Wine 8, on top of the older RtlGenRandom.

#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *buffer, SIZE_T length) {
    return length <= MAXDWORD && RtlGenRandom(buffer, (ULONG)length);
}
