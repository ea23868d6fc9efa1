// The page of a subject whose state cannot be seen.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "properties/picture/film.h"
#include "properties/search/failure.h"

namespace kvproof::picture {

void set_verdict(Film& film, const search::Failure& failure);

// It steps through the failure's story. Without one, the frames are the lines of the case's file.
std::string outline(const std::string& subject, std::string_view case_text,
                    const std::optional<search::Failure>& failure);

}  // namespace kvproof::picture
