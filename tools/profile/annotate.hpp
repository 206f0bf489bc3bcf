#pragma once

#include "pmukit/tools/profile/listing.hpp"
#include "pmukit/tools/profile/report.hpp"

namespace pmukit {

/// The source and instructions of the functions that a pattern names, the hottest first. Shares are of each function.
/// For programs, the table "functions" has their shares of the profile, and "rows" each instruction and event.
[[nodiscard]] Result annotate(Profiles& profiles, const std::string& function, const SampleChoice& choice = {},
                              RowLayout layout = RowLayout::per_event);

enum class ListingExtent { whole, around_samples };

/// For people: a row for each instruction, and one for each source line above its instructions.
[[nodiscard]] Table listing_table(const Listings& listings, const Listing& listing, ListingExtent extent);

}  // namespace pmukit
