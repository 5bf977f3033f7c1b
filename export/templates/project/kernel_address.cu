extern "C" const void *@name@_address() { return (const void *)@name@; }
