# The configuration behind `armtap demo`. Its pool has no upgrade_settings, so its plan is never clean.

resource "azurerm_kubernetes_cluster" "aks" {
  name                = "aks-1"
  location            = "westeurope"
  resource_group_name = "rg-1"
  dns_prefix          = "aks1"

  identity {
    type = "SystemAssigned"
  }

  default_node_pool {
    name       = "system"
    node_count = 1
    vm_size    = "Standard_D4s_v3"
  }
}
