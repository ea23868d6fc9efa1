#include "properties/search/sandbox.h"

#include <absl/strings/str_cat.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <optional>
#include <system_error>

namespace kvproof::campaigns {
namespace {

struct Message {
  struct Header {
    uint64_t bytes = 0;
    double timeout_seconds = 0;  // Of a request.
    uint64_t kind = 0;           // Of a reply.
  } header;
  std::string text;
};

[[noreturn]] void fail(const char* what, int error = errno) {
  throw std::system_error(error, std::generic_category(), what);
}

// Calls `some` until it has moved all the bytes. False if the other end is gone.
bool move_all(size_t bytes, const std::function<ssize_t(size_t done)>& some) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t moved = some(done);
    if (moved == 0 || (moved < 0 && errno != EINTR)) return false;
    done += std::max<ssize_t>(moved, 0);
  }
  return true;
}

bool send_message(int socket, Message::Header header, const std::string& text) {
  header.bytes = text.size();
  const std::string all = std::string(reinterpret_cast<const char*>(&header), sizeof header) + text;
  return move_all(all.size(), [&](size_t done) {
    return send(socket, all.data() + done, all.size() - done, MSG_NOSIGNAL);
  });
}

std::optional<Message> receive_message(int socket) {
  const auto receive = [&](char* to, size_t bytes) {
    return move_all(bytes, [&](size_t done) { return recv(socket, to + done, bytes - done, 0); });
  };
  Message message;
  if (!receive(reinterpret_cast<char*>(&message.header), sizeof message.header)) return {};
  message.text.resize(message.header.bytes);
  if (!receive(message.text.data(), message.text.size())) return {};
  return message;
}

// It counts its own turns rather than the clock, so that a suspended machine is no hang.
bool becomes_readable(int socket, Seconds timeout) {
  constexpr double kTurnSeconds = 0.05;
  pollfd watched{socket, POLLIN, 0};
  for (int64_t turn = 0; static_cast<double>(turn) * kTurnSeconds < timeout.count(); ++turn) {
    if (poll(&watched, 1, static_cast<int>(kTurnSeconds * 1000)) > 0) return true;
  }
  return false;
}

}  // namespace

// A forked child that answers requests.
class Sandbox::Process {
 public:
  using Serve = std::function<Reply(const std::string& request, Seconds timeout)>;

  explicit Process(const Serve& serve) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      fail("cannot connect to a worker");
    const pid_t parent = getpid();
    child_ = fork();
    const int error = errno;
    close(ends[child_ == 0 ? 0 : 1]);
    if (child_ == 0) serve_to_the_end(ends[1], parent, serve);
    socket_ = ends[0];
    if (child_ > 0) return;
    close(socket_);
    fail("cannot start a worker", error);
  }

  ~Process() {
    if (child_ > 0) end();
    close(socket_);
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // After anything but an answer, it is of no more use.
  Reply call(const std::string& request, Seconds timeout) {
    if (send_message(socket_, {.timeout_seconds = timeout.count()}, request) &&
        !becomes_readable(socket_, timeout)) {
      return {Reply::Kind::kHang};
    }
    if (std::optional<Reply> reply = receive()) return std::move(*reply);
    const int status = end();
    // NOLINTNEXTLINE(concurrency-mt-unsafe): only a keeper gets here, and it has one thread.
    return {Reply::Kind::kCrash, WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                                     : absl::StrCat("exit ", WEXITSTATUS(status))};
  }

  // For a child that keeps the time itself. None if it is gone.
  std::optional<Reply> relay(const std::string& request, Seconds timeout) const {
    send_message(socket_, {.timeout_seconds = timeout.count()}, request);
    return receive();
  }

  void hang_up() const { shutdown(socket_, SHUT_RDWR); }

 private:
  [[noreturn]] static void serve_to_the_end(int socket, pid_t parent, const Serve& serve) noexcept {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    // Terminals and schedulers signal a whole group, and that is no crash.
    for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_IGN);
    while (getppid() == parent) {
      const std::optional<Message> request = receive_message(socket);
      if (!request) break;
      const Reply reply = serve(request->text, Seconds(request->header.timeout_seconds));
      send_message(socket, {.kind = static_cast<uint64_t>(reply.kind)}, reply.text);
    }
    _exit(0);
  }

  std::optional<Reply> receive() const {
    std::optional<Message> message = receive_message(socket_);
    if (!message) return {};
    return Reply{static_cast<Reply::Kind>(message->header.kind), std::move(message->text)};
  }

  int end() {
    int status = 0;
    kill(child_, SIGKILL);
    while (waitpid(child_, &status, 0) < 0 && errno == EINTR) {
    }
    child_ = 0;
    return status;
  }

  pid_t child_ = 0;
  int socket_ = -1;
};

Sandbox::Sandbox(const Function& function) {
  const auto work = [&](const std::string& request, Seconds /*timeout*/) -> Reply {
    try {
      return {Reply::Kind::kAnswer, function(request)};
    } catch (const std::exception& error) {
      return {Reply::Kind::kException, error.what()};
    }
  };
  // Only the keeper uses these, and there this constructor never returns.
  std::optional<Process> worker;
  keeper_ = std::make_unique<Process>([&](const std::string& request, Seconds timeout) {
    if (!worker) worker.emplace(work);
    Reply reply = worker->call(request, timeout);
    if (reply.kind != Reply::Kind::kAnswer) worker.reset();
    return reply;
  });
}

Sandbox::~Sandbox() = default;

Reply Sandbox::call(const std::string& request, Seconds timeout) {
  std::optional<Reply> reply = keeper_->relay(request, timeout);
  if (!reply) fail("the process that starts a job's workers has ended", EPIPE);
  return std::move(*reply);
}

void Sandbox::interrupt() { keeper_->hang_up(); }

}  // namespace kvproof::campaigns
