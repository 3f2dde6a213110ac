#include "sources/databases/mysql_tls.h"

#include <mariadb/mysql.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/error.h"
#include "base/http.h"
#include "base/shared_library.h"
#include "base/strings.h"

#define FROM_MYSQL(name) SILT_FROM_LIBRARY(MysqlLibrary, name)

namespace silt::sources::databases {
namespace {

// How the library's MARIADB_TLS begins. Its header needs another that is not installed.
struct TlsHandle {
  void* data;
  void* transport;
  const SSL* session;
};

// The library's own check lets any certificate pass on loopback, and has no mode without the host.
template <TlsMode kMode>
int CheckCertificate(const TlsHandle* tls, unsigned /*flags*/) {
  constexpr unsigned kTlsFailure = 2026;
  const SSL* session = tls->session;
  auto* connection = static_cast<MYSQL*>(FROM_MYSQL(SSL_get_ex_data)(session, 0));
  X509* certificate = FROM_MYSQL(SSL_get0_peer_certificate)(session);
  const char* host = connection->host;
  auto result =
      certificate != nullptr ? FROM_MYSQL(SSL_get_verify_result)(session) : X509_V_ERR_UNSPECIFIED;
  if (kMode == TlsMode::kVerifyIdentity && result == X509_V_OK &&
      FROM_MYSQL(X509_check_ip_asc)(certificate, host, 0) != 1 &&
      FROM_MYSQL(X509_check_host)(certificate, host, 0, 0, nullptr) != 1) {
    result = X509_V_ERR_HOSTNAME_MISMATCH;
  }
  if (kMode < TlsMode::kVerifyCa || result == X509_V_OK) {
    connection->net.tls_verify_status = MARIADB_TLS_VERIFY_OK;
    connection->net.last_errno = 0;
    return 0;
  }
  connection->net.tls_verify_status = MARIADB_TLS_VERIFY_ERROR;
  connection->methods->set_error(
      connection, kTlsFailure, "HY000",
      "the server's certificate is refused: %s. Check ssl_ca and the host's name.",
      FROM_MYSQL(X509_verify_cert_error_string)(result));
  return 1;
}

}  // namespace

const SharedLibrary& MysqlLibrary() {
  static const SharedLibrary kLibrary("libmariadb.so.3");
  return kLibrary;
}

TlsMode TlsModeOf(const project::Address& address) {
  const std::vector<std::string> names = {"disabled", "preferred", "required", "verify_ca",
                                          "verify_identity"};
  const bool has_authority = address.parts.contains("ssl_ca");
  const std::string name = Lower(address.Part("ssl_mode"));
  const auto found = std::ranges::find(names, name.empty() ? "preferred" : name);
  if (found == names.end()) {
    throw UsageError("ssl_mode of the connection {} must be one of {}", address.name,
                     Join(names, ", "));
  }
  const auto mode = static_cast<TlsMode>(found - names.begin());
  return has_authority && mode != TlsMode::kDisabled ? std::max(mode, TlsMode::kVerifyCa) : mode;
}

void SetTlsOptions(MYSQL* connection, const project::Address& address, TlsMode mode) {
  const auto set = [&](mysql_option option, const void* value) {
    FROM_MYSQL(mysql_options)(connection, option, value);
  };
  // Only this option makes the library insist on TLS.
  const my_bool insists = mode != TlsMode::kDisabled ? 1 : 0;
  set(MYSQL_OPT_SSL_ENFORCE, &insists);
  set(MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &insists);
  if (mode == TlsMode::kDisabled) {
    if (!address.parts.contains("socket")) {
      // The others send the password as it is.
      set(MARIADB_OPT_RESTRICTED_AUTH,
          "caching_sha2_password,sha256_password,mysql_native_password,client_ed25519,parsec");
    }
    return;
  }
  auto* check = CheckCertificate<TlsMode::kRequired>;
  if (mode >= TlsMode::kVerifyCa) {
    check = mode == TlsMode::kVerifyCa ? CheckCertificate<TlsMode::kVerifyCa>
                                       : CheckCertificate<TlsMode::kVerifyIdentity>;
    if (const std::string file = TrustedCertificatesFile(); !file.empty()) {
      set(MYSQL_OPT_SSL_CA, file.c_str());
    }
  }
  set(MARIADB_OPT_TLS_VERIFICATION_CALLBACK, reinterpret_cast<const void*>(check));
  for (const auto& [key, option] : {std::pair("ssl_ca", MYSQL_OPT_SSL_CA),
                                    {"ssl_cert", MYSQL_OPT_SSL_CERT},
                                    {"ssl_key", MYSQL_OPT_SSL_KEY}}) {
    if (address.parts.contains(key)) {
      set(option, address.parts.at(key).c_str());
    }
  }
}

}  // namespace silt::sources::databases
