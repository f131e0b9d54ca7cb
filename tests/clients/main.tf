# Loops on every apply unless max_surge is given: Azure fills in "10%", and azurerm takes it out.
terraform {
  required_providers {
    azurerm = { source = "hashicorp/azurerm", version = "4.74.0" }
  }
}

provider "azurerm" {
  features {}
  resource_provider_registrations = "none"
}

variable "group" { default = "rg-1" }
variable "vm_size" { default = "Standard_D4s_v3" }
variable "max_surge" {
  type    = list(string)
  default = []
}

resource "azurerm_resource_group" "this" {
  name     = var.group
  location = "westeurope"
}

resource "azurerm_kubernetes_cluster" "this" {
  name                 = "aks-1"
  location             = azurerm_resource_group.this.location
  resource_group_name  = azurerm_resource_group.this.name
  dns_prefix           = "aks1"
  azure_policy_enabled = true

  service_principal {
    client_id     = "55555555-5555-5555-5555-555555555555"
    client_secret = "FAKE-CLUSTER-SP-SECRET"
  }

  default_node_pool {
    name       = "system"
    node_count = 1
    vm_size    = var.vm_size

    dynamic "upgrade_settings" {
      for_each = var.max_surge
      content { max_surge = upgrade_settings.value }
    }
  }
}
