#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/tools/profile/sample_choice.hpp"

namespace pmukit {

/// Gives `sink` every chosen sample as a line of CSV, a file after another and each in the order of time. A column
/// for each key of `by` follows the recorded fields. `sink` is called by one thread at a time.
void write_samples(Profiles& profiles, const std::vector<std::string>& by, const SampleChoice& choice,
                   const std::function<void(std::string_view bytes)>& sink);

}  // namespace pmukit
