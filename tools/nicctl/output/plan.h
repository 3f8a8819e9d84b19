// What a change did, or would do, as text for a person.
#pragma once

#include <string>

#include "proto/nicd.pb.h"

namespace nicd::ctl {

std::string PlanView(const v1::Plan& plan);

}  // namespace nicd::ctl
