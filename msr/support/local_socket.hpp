#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/msr/support/file.hpp"

/// Message sockets between processes of one host. Their names are abstract, so a killed process leaves nothing behind.
/// Only this user, root and the user behind sudo are talked to. Failure is an empty result.
namespace pmukit::local_socket {

/// A name that no other process has.
[[nodiscard]] std::string fresh_name();
/// Fails if the name is taken.
[[nodiscard]] Descriptor listen_on(std::string_view name);
[[nodiscard]] Descriptor connect_to(std::string_view name);
/// Does not block.
[[nodiscard]] Descriptor accept_from(const Descriptor& listener);
[[nodiscard]] int peer_pid(const Descriptor& socket);

/// `message` must not be empty.
bool send(const Descriptor& socket, std::string_view message, std::span<const Descriptor> descriptors = {});
/// Nothing once the other end has closed.
[[nodiscard]] std::optional<std::string> receive(const Descriptor& socket,
                                                 std::vector<Descriptor>* descriptors = nullptr);

}  // namespace pmukit::local_socket
