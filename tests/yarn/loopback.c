/* Makes a process that would listen on every address listen on loopback only. MapReduce's master and
 * its shuffle service have no setting for that. tests/yarn.sh loads this with LD_PRELOAD. */
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int socket, const struct sockaddr *address, socklen_t length) {
  struct sockaddr_in narrowed;
  if (address->sa_family == AF_INET) {
    narrowed = *(const struct sockaddr_in *)address;
    if (narrowed.sin_addr.s_addr == htonl(INADDR_ANY)) {
      narrowed.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
      address = (const struct sockaddr *)&narrowed;
    }
  }
  return syscall(SYS_bind, socket, address, length);
}
