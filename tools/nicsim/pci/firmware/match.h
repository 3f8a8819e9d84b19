// From the card's layout of what an entry matches to the model's.
#pragma once

#include "tools/nicsim/card/packet.h"
#include "tools/nicsim/pci/firmware/bits.h"

namespace nicsim {

inline constexpr uint32_t kMatchBytes = 512;

// These throw Refusal: for a field that the card does not announce, or a value outside its mask.
Fields ParseMask(FrameView criteria);
Fields ParseValue(FrameView value, FrameView criteria, const Fields& mask);

}  // namespace nicsim
