// Capture files, through libpcap.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tools/nicsim/simulator.h"

namespace nicsim {

// Both throw Error. A frame that the capture cut short is given as far as it was kept.
void ReadCapture(const std::string& path, const std::function<void(FrameView)>& take);
void WriteCapture(const std::string& path, const std::function<std::vector<Frame>()>& produce);

}  // namespace nicsim
