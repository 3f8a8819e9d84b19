"""How code that includes DPDK's headers is compiled."""

# Its inline functions need SSE4.2, as its pkg-config file says, and are written for -O3.
DPDK_COPTS = ["-O3"] + select({
    "@platforms//cpu:x86_64": ["-march=corei7"],
    "//conditions:default": [],
})
