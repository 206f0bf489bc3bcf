#include "pmukit/msr/support/local_socket.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <random>

namespace pmukit::local_socket {
namespace {

constexpr std::size_t max_descriptors = 64;

struct alignas(cmsghdr) Rights {
  std::array<char, CMSG_SPACE(max_descriptors * sizeof(int))> bytes{};
};

/// Makes a socket, and binds or connects it.
Descriptor attach(std::string_view name, int flags, int (*call)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t size =
      offsetof(sockaddr_un, sun_path) + 1 + name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Descriptor made(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0));
  const bool done = made && TEMP_FAILURE_RETRY(call(made.get(), reinterpret_cast<sockaddr*>(&address), size)) == 0;
  return done ? std::move(made) : Descriptor();
}

ucred peer_of(const Descriptor& socket) {
  ucred peer{0, static_cast<uid_t>(-1), 0};
  socklen_t size = sizeof peer;
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

Descriptor if_trusted(Descriptor socket) {
  const uid_t uid = peer_of(socket).uid;
  if (uid == 0 || uid == geteuid()) return socket;
  const auto user = socket ? invoking_user() : std::nullopt;
  return user && user->uid == uid ? std::move(socket) : Descriptor();
}

}  // namespace

std::string fresh_name() { return fmt::format("pmukit-{}-{:x}", getpid(), std::random_device()()); }

Descriptor listen_on(std::string_view name) {
  Descriptor listener = attach(name, SOCK_NONBLOCK, bind);
  return listener && listen(listener.get(), SOMAXCONN) == 0 ? std::move(listener) : Descriptor();
}

Descriptor connect_to(std::string_view name) { return if_trusted(attach(name, 0, connect)); }

Descriptor accept_from(const Descriptor& listener) {
  return if_trusted(Descriptor(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)));
}

int peer_pid(const Descriptor& socket) { return peer_of(socket).pid; }

bool send(const Descriptor& socket, std::string_view message, std::span<const Descriptor> descriptors) {
  iovec text{const_cast<char*>(message.data()), message.size()};
  msghdr header{.msg_iov = &text, .msg_iovlen = 1};
  Rights rights;
  if (descriptors.size() > max_descriptors) return false;
  if (!descriptors.empty()) {
    std::array<int, max_descriptors> numbers{};
    for (std::size_t i = 0; i < descriptors.size(); ++i) numbers[i] = descriptors[i].get();
    const std::size_t size = descriptors.size() * sizeof(int);
    header.msg_control = rights.bytes.data();
    header.msg_controllen = CMSG_SPACE(size);
    auto* control = reinterpret_cast<cmsghdr*>(rights.bytes.data());
    *control = {CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(rights.bytes.data() + CMSG_LEN(0), numbers.data(), size);
  }
  return TEMP_FAILURE_RETRY(sendmsg(socket.get(), &header, MSG_NOSIGNAL)) > 0;
}

std::optional<std::string> receive(const Descriptor& socket, std::vector<Descriptor>* descriptors) {
  const ssize_t size = TEMP_FAILURE_RETRY(recv(socket.get(), nullptr, 0, MSG_PEEK | MSG_TRUNC));
  if (size <= 0) return std::nullopt;
  std::string message(size, '\0');
  iovec text{message.data(), message.size()};
  Rights rights;
  msghdr header{.msg_iov = &text,
                .msg_iovlen = 1,
                .msg_control = rights.bytes.data(),
                .msg_controllen = descriptors != nullptr ? rights.bytes.size() : 0};
  if (TEMP_FAILURE_RETRY(recvmsg(socket.get(), &header, MSG_CMSG_CLOEXEC)) != size) return std::nullopt;
  const cmsghdr* control = CMSG_FIRSTHDR(&header);
  for (std::size_t at = CMSG_LEN(0); control != nullptr && at < control->cmsg_len; at += sizeof(int)) {
    int number = -1;
    std::memcpy(&number, rights.bytes.data() + at, sizeof number);
    descriptors->emplace_back(number);
  }
  return message;
}

}  // namespace pmukit::local_socket
