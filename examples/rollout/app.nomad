# A new version goes to one canary first, and a bad one is rolled back.
#
#   berth run examples/rollout/app.nomad
#   berth run examples/rollout/app.nomad --var release=2 && berth deployment promote app
#   berth run examples/rollout/app.nomad --var release=broken

variable "release" {
  default = "1"
}

job "app" {
  group "app" {
    count = 3

    update {
      canary            = 1
      max_parallel      = 1
      min_healthy_time  = "3s"
      healthy_deadline  = "20s"
      progress_deadline = "0s" # The first unhealthy allocation fails the deployment.
      auto_revert       = true
    }

    restart {
      attempts = 0
    }

    task "serve" {
      driver = "raw_exec"

      env {
        RELEASE = var.release
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          if [ "$RELEASE" = broken ]; then echo "this release cannot start" >&2; exit 1; fi
          echo "serving release $RELEASE"
          exec sleep infinity
        SCRIPT
        ]
      }

      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
