// A private authority and its certificates, made with openssl for one test.

async function openssl(cwd, ...args) {
  const { success, stderr } = await new Deno.Command("openssl", { args, cwd }).output();
  if (!success) throw new Error(new TextDecoder().decode(stderr));
}

/** Makes `ca`, a `server` certificate for the name localhost only, and a `client` certificate. */
export async function makeCertificates() {
  const dir = await Deno.makeTempDir({ prefix: "respire-tls-" });
  const request = (name) => [
    ..."req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split(" "),
    ...["-keyout", `${name}.key`, "-subj", `/CN=${name}`],
  ];
  await openssl(dir, ...request("ca"), "-x509", "-days", "2", "-out", "ca.crt");
  await Deno.writeTextFile(`${dir}/names`, "subjectAltName=DNS:localhost\n");
  for (const name of ["server", "client"]) {
    await openssl(dir, ...request(name), "-out", `${name}.csr`);
    await openssl(
      dir,
      ..."x509 -req -CA ca.crt -CAkey ca.key -CAcreateserial -days 2 -extfile names".split(" "),
      ...["-in", `${name}.csr`, "-out", `${name}.crt`],
    );
  }
  return {
    dir,
    read: (name) => Deno.readTextFileSync(`${dir}/${name}`),
    /** redis.conf lines for a TLS port. */
    config: (port, { clientCertificates = false } = {}) => [
      `tls-port ${port}`,
      `tls-cert-file ${dir}/server.crt`,
      `tls-key-file ${dir}/server.key`,
      `tls-ca-cert-file ${dir}/ca.crt`,
      `tls-auth-clients ${clientCertificates ? "yes" : "no"}`,
    ],
    [Symbol.asyncDispose]: () => Deno.remove(dir, { recursive: true }),
  };
}
