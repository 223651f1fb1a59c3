/* `shunt bench` times this kernel, which does no more than tell the host that it has run. */
extern "C" __global__ void raise_flag(volatile unsigned *flag, unsigned value)
{
    *flag = value;
}
