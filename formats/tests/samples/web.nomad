variable "replicas" {
  type    = number
  default = 2
}

locals {
  ports = { http = 8080, admin = 9090 }
}

job "web" {
  berth {
    requires = ["db"]
    after    = ["db"]
  }

  update {
    canary      = 1
    auto_revert = true
  }

  group "web" {
    count = var.replicas * 2 # in each datacenter

    spread {
      attribute = "${node.datacenter}"
    }

    network {
      dynamic "port" {
        for_each = local.ports
        labels   = [port.key]
        content {
          to = port.value
        }
      }
    }

    service {
      port = "http"
      tags = [for name, _ in local.ports : upper(name)]

      check {
        type = "http"
        path = "/ready"
      }
    }

    task "server" {
      driver = "docker"

      config {
        image = "web:1"
        args  = ["--port", "${NOMAD_PORT_http}", format("--name=%s", "café")]
        ports = keys(local.ports)
      }

      template {
        destination = "local/db.env"
        env         = true
        data        = <<-EOF
          {{ range nomadService "db" }}DB={{ .Address }}:{{ .Port }}{{ end }}
          %{if var.replicas > 1}SHARED=1%{endif}
        EOF
      }
    }
  }
}
