#include "properties/search/sandbox.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <optional>
#include <system_error>

#include "properties/search/last_words.h"
#include "properties/search/messages.h"

namespace kvproof::search {
namespace {

struct Message {
  enum class Kind : uint8_t { kText, kFailure, kRestart };
  struct Header {
    uint64_t bytes = 0;
    double timeout_seconds = 0;  // Of a request.
    Kind kind = Kind::kText;
  } header;
  std::string text;
};

Message message_of(const Failure& failure) {
  return {{.kind = Message::Kind::kFailure}, packed(failure)};
}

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

bool send_message(int socket, const Message& message) {
  Message::Header header = message.header;
  header.bytes = message.text.size();
  const std::string all =
      std::string(reinterpret_cast<const char*>(&header), sizeof header) + message.text;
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

// A forked child that answers messages.
class Process {
 public:
  using Serve = std::function<Message(const Message& request)>;

  Process(const std::function<void()>& begin, const Serve& serve) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      fail("cannot connect to a worker");
    const pid_t parent = getpid();
    // Otherwise the child would write what is buffered a second time.
    std::fflush(nullptr);
    child_ = fork();
    const int error = errno;
    close(ends[child_ == 0 ? 0 : 1]);
    if (child_ == 0) serve_to_the_end(ends[1], parent, begin, serve);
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

  bool send(const Message& message) const { return send_message(socket_, message); }
  // None if it is gone.
  std::optional<Message> receive() const { return receive_message(socket_); }

  // It counts its own turns rather than the clock, so that a suspended machine is no hang.
  bool answers_within(Seconds timeout, const std::atomic<int64_t>& beats) const {
    constexpr double kTurnSeconds = 0.05;
    pollfd watched{socket_, POLLIN, 0};
    int64_t seen = beats;
    for (int64_t turn = 0; static_cast<double>(turn) * kTurnSeconds < timeout.count(); ++turn) {
      if (poll(&watched, 1, static_cast<int>(kTurnSeconds * 1000)) > 0) return true;
      if (const int64_t now = beats; std::exchange(seen, now) != now) turn = -1;
    }
    return false;
  }

  void signal(int number) const { kill(child_, number); }
  void hang_up() const { shutdown(socket_, SHUT_RDWR); }

  // Returns its status.
  int end() {
    int status = 0;
    signal(SIGKILL);
    while (waitpid(child_, &status, 0) < 0 && errno == EINTR) {
    }
    child_ = 0;
    return status;
  }

 private:
  [[noreturn]] static void serve_to_the_end(int socket, pid_t parent,
                                            const std::function<void()>& begin,
                                            const Serve& serve) noexcept {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    // Terminals and schedulers signal a whole group, and that is no crash.
    for (const int number : {SIGHUP, SIGINT, SIGTERM}) std::signal(number, SIG_IGN);
    begin();
    while (getppid() == parent) {
      const std::optional<Message> request = receive_message(socket);
      if (!request) break;
      const Message reply = serve(*request);
      std::fflush(nullptr);
      send_message(socket, reply);
    }
    _exit(0);
  }

  pid_t child_ = 0;
  int socket_ = -1;
};

using Answer = std::function<std::string(const std::string&)>;

// What lives in the keeper's process.
class Keeper {
 public:
  Keeper(const Answer& answer, const SharedWhereabouts& whereabouts)
      : answer_(answer), whereabouts_(whereabouts) {}

  Message serve(const Message& request) {
    Message reply{{.kind = Message::Kind::kRestart}};
    if (request.header.kind == Message::Kind::kText) reply = ask_worker(request);
    if (reply.header.kind != Message::Kind::kText) worker_.reset();
    return reply;
  }

 private:
  Message ask_worker(const Message& request) {
    if (!worker_) {
      const auto begin = [this] {
        whereabouts_.claim();
        note_stack_on_fatal_signals();
      };
      worker_.emplace(begin, [this](const Message& asked) { return work(asked); });
    }
    const Seconds timeout(request.header.timeout_seconds);
    if (worker_->send(request) && !worker_->answers_within(timeout, whereabouts_->beats)) {
      // It notes its stack as it dies.
      worker_->signal(SIGABRT);
      worker_->answers_within(Seconds(1), {});
      worker_->end();
      return message_of(hang_of(timeout, whereabouts_));
    }
    if (std::optional<Message> reply = worker_->receive()) return std::move(*reply);
    return message_of(crash_of(worker_->end(), whereabouts_));
  }

  Message work(const Message& request) const {
    whereabouts_->reset();
    try {
      return {.text = answer_(request.text)};
    } catch (const std::exception& error) {
      return message_of({.detail = std::string("it threw: ") + error.what(),
                         .operations = whereabouts_->operation,
                         .trouble = "exception"});
    }
  }

  const Answer& answer_;
  const SharedWhereabouts& whereabouts_;
  std::optional<Process> worker_;
};

class Sandbox final : public Worker {
 public:
  explicit Sandbox(const Answer& answer) {
    // Only the keeper uses this, and there the constructor never returns.
    Keeper keeper(answer, whereabouts_);
    keeper_.emplace([] {}, [&](const Message& request) { return keeper.serve(request); });
  }

  Reply call(const std::string& request, Seconds timeout) override {
    Message reply = relay({{.timeout_seconds = timeout.count()}, request});
    if (reply.header.kind == Message::Kind::kText) return std::move(reply.text);
    return unpacked(reply.text).get<Failure>();
  }

  std::string restart() override { return relay({{.kind = Message::Kind::kRestart}}).text; }
  int64_t operation_under_way() const override { return whereabouts_->operation; }
  void interrupt() override { keeper_->hang_up(); }

 private:
  Message relay(const Message& request) const {
    keeper_->send(request);
    std::optional<Message> reply = keeper_->receive();
    if (!reply) fail("the process that starts a job's workers has ended", EPIPE);
    return std::move(*reply);
  }

  SharedWhereabouts whereabouts_;
  std::optional<Process> keeper_;
};

}  // namespace

std::unique_ptr<Worker> sandbox(const Answer& answer) { return std::make_unique<Sandbox>(answer); }

}  // namespace kvproof::search
