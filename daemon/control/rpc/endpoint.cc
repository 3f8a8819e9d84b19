#include "daemon/control/rpc/endpoint.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/stat.h>
#include <unistd.h>

#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "shm/fd.h"

namespace nicd {
namespace {

constexpr off_t kMaxPemBytes = 1 << 20;

absl::StatusOr<std::string> ReadPem(const std::string& path, absl::string_view flag) {
  if (path.empty()) {
    return Invalid("--remote-listen needs ", flag,
                   ": remote control is served only with mutual TLS");
  }
  const shm::Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info = {};
  if (!file || fstat(file.get(), &info) != 0)
    return Invalid("cannot read ", flag, " ", Quoted(path), ": ", ErrorText(errno));
  if (!S_ISREG(info.st_mode) || info.st_size > kMaxPemBytes)
    return Invalid(flag, " ", Quoted(path), " must be a file of at most 1 MiB");
  std::string text(info.st_size, '\0');
  if (read(file.get(), text.data(), text.size()) != info.st_size)
    return Invalid("cannot read all of ", flag, " ", Quoted(path));
  return text;
}

// The first object of its kind in `pem`, or null.
template <auto kRead, auto kFree>
auto Decode(const std::string& pem) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  // OpenSSL would otherwise ask the terminal for a passphrase.
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  auto* object = input ? kRead(input.get(), nullptr, no_passphrase, nullptr) : nullptr;
  return std::unique_ptr<std::remove_pointer_t<decltype(object)>, decltype(kFree)>(object, kFree);
}

}  // namespace

absl::StatusOr<std::string> ParseListenAddress(const std::string& text, absl::string_view flag) {
  const size_t colon = text.rfind(':');
  const std::string host = text.substr(0, colon);
  const bool v6 = host.starts_with('[') && host.ends_with(']');
  const std::string bare = v6 ? host.substr(1, host.size() - 2) : host;
  in6_addr address;
  uint32_t port = 0;
  if (colon == std::string::npos || text.find('\0') != std::string::npos ||
      inet_pton(v6 ? AF_INET6 : AF_INET, bare.c_str(), &address) != 1 ||
      !absl::SimpleAtoi(text.substr(colon + 1), &port) || port == 0 || port > UINT16_MAX) {
    return Invalid(flag, " ", Quoted(text),
                   " must be an IP address and a port, as in 127.0.0.1:9465 or [::1]:9465");
  }
  return absl::StrCat(host, ":", port);
}

int BindError(const std::string& address) {
  const size_t colon = address.rfind(':');
  const size_t bracket = address.starts_with('[') ? 1 : 0;
  const addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.substr(bracket, colon - 2 * bracket).c_str(), &address[colon + 1], &hints,
                  &found) != 0) {
    return EINVAL;
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  const shm::Fd probe(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int reuse = 1;
  return probe && setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse) == 0 &&
                 bind(probe.get(), found->ai_addr, found->ai_addrlen) == 0
             ? 0
             : errno;
}

absl::StatusOr<std::optional<RemoteEndpoint>> LoadRemoteEndpoint(
    const std::string& address, const std::string& cert_path, const std::string& key_path,
    const std::string& client_ca_path) {
  if (address.empty()) return std::optional<RemoteEndpoint>();
  RemoteEndpoint remote;
  NICD_ASSIGN_OR_RETURN(remote.address, ParseListenAddress(address, "--remote-listen"));
  NICD_ASSIGN_OR_RETURN(remote.certificates, ReadPem(cert_path, "--tls-cert"));
  NICD_ASSIGN_OR_RETURN(remote.key, ReadPem(key_path, "--tls-key"));
  NICD_ASSIGN_OR_RETURN(remote.client_authorities, ReadPem(client_ca_path, "--tls-client-ca"));

  const absl::Cleanup forget_errors = [] { ERR_clear_error(); };
  const auto certificate = Decode<PEM_read_bio_X509, X509_free>(remote.certificates);
  if (!certificate) return Invalid("--tls-cert ", Quoted(cert_path), " has no PEM certificate");
  const auto key = Decode<PEM_read_bio_PrivateKey, EVP_PKEY_free>(remote.key);
  if (!key) return Invalid("--tls-key ", Quoted(key_path), " has no unencrypted PEM private key");
  if (X509_check_private_key(certificate.get(), key.get()) != 1)
    return Invalid("--tls-key ", Quoted(key_path), " is not the key of ", Quoted(cert_path));
  if (!Decode<PEM_read_bio_X509, X509_free>(remote.client_authorities))
    return Invalid("--tls-client-ca ", Quoted(client_ca_path), " has no PEM certificate");
  return std::optional(std::move(remote));
}

}  // namespace nicd
